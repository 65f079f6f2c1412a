"""Model tables, and render them as text, LaTeX, Markdown, HTML or CSV."""
