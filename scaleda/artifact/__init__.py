"""The model folder: what it holds, and how it is saved, loaded and migrated."""
