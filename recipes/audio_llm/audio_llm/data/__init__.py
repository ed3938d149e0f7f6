"""From corpora and tables to questions and answers."""
