"""Labels a dataset after the session: progress, subtasks, idle spans and rank."""
