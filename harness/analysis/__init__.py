"""Result frames, selection and statistics."""
