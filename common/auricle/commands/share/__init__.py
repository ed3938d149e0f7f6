"""`auricle share`: a recogniser as one page. `page/` has its sources."""
