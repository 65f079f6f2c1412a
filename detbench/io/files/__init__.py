"""Access files, directories and archives, and their text, JSON and XML, independently of boxes."""
