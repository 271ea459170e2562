"""Annotates a recorded dataset with progress, subtasks, idle spans and a quality rank."""
