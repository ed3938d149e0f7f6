"""Steps that several modes take."""
