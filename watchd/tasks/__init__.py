"""What users write about a task."""
