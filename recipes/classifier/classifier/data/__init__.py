"""From folders and tables to labelled windows."""
