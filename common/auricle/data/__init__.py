"""From folders and tables to micro-batches."""

from auricle.data.arrays import data_files, has_array_suffix, open_arrays, read_row, row_clips, split_of_file
from auricle.data.batching import Batching
from auricle.data.clip import SPLITS, Clip
from auricle.data.folders import find_files, walk
from auricle.data.list_batch import ListBatch
from auricle.data.loader import Dataset, Draw, load_datasets
from auricle.data.manifest import Manifest, data_root, given_tables, read_label, relative_name
from auricle.data.mixing import mix, mix_by
from auricle.data.pictures import is_picture, read_picture
from auricle.data.pieces import scan_in_pieces
from auricle.data.scanning import scan
from auricle.data.sets import data_sets
from auricle.data.sources.audio_file import has_audio_suffix, measure_audio, read_audio
from auricle.data.sources.members import file_of
from auricle.data.split_names import split_named_by
from auricle.data.splits import assign_splits
from auricle.data.strata import split_by_class
from auricle.data.tables import Table, column_name, parse_number
from auricle.data.unlabelled import with_unlabelled
from auricle.data.waves import augment, crop, normalise
from auricle.data.windows import cut_windows
from auricle.seeds import derive_rng, derive_seed, seed_globals

__all__ = [
    "SPLITS",
    "Batching",
    "Clip",
    "Dataset",
    "Draw",
    "ListBatch",
    "Manifest",
    "Table",
    "assign_splits",
    "augment",
    "column_name",
    "crop",
    "cut_windows",
    "data_files",
    "data_root",
    "data_sets",
    "derive_rng",
    "derive_seed",
    "file_of",
    "find_files",
    "given_tables",
    "has_array_suffix",
    "has_audio_suffix",
    "is_picture",
    "load_datasets",
    "measure_audio",
    "mix",
    "mix_by",
    "normalise",
    "open_arrays",
    "parse_number",
    "read_audio",
    "read_label",
    "read_picture",
    "read_row",
    "relative_name",
    "row_clips",
    "scan",
    "scan_in_pieces",
    "seed_globals",
    "split_by_class",
    "split_named_by",
    "split_of_file",
    "walk",
    "with_unlabelled",
]
