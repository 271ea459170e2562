"""Options, printing and the recording console, which several commands share."""
