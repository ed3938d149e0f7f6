"""Files that list clips, with a module for each layout. Importing one here adds it."""

from auricle.data.listings import annotated, fairseq, fleurs, json_rows, kaldi, lhotse, mls, table  # noqa: F401
