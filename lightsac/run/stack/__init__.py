"""The jobs of a sweep that differ only in seeds and numbers, trained together on the axis of runs."""
