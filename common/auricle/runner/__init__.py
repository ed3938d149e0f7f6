"""From a command line or a call to a job, and what each mode does with it."""
