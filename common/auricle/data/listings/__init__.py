"""Files that list clips, with a module for each layout. Importing one here adds it."""

from auricle.data.listings import (  # noqa: F401
    annotated,
    fairseq,
    fleurs,
    json_rows,
    kaldi,
    lhotse,
    lhotse_shar,
    mls,
    nemo_tars,
    parquet,
    table,
    webdataset,
)
