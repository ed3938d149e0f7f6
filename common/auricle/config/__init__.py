"""Finding, overriding, checking and building a HyperPyYAML file."""
