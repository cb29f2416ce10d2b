"""The compiled loop: chains on threads, and the DataTree that they give."""
