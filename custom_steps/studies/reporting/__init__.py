"""From a trace to a page: estimates, figures, and one Markdown source for HTML and for files."""
