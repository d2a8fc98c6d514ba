"""The site's build: MkDocs hooks, generated pages, and the recordings that they show."""
