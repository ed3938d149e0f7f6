"""The modules that take a block's place, as they are trained: in floats or int8, dense or structured."""
