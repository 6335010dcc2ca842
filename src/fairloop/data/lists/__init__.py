"""Supplied lists: `reader` sorts them on disk in two passes, `runs` and `gathering`, and `stored` reads them back."""
