"""The information carried across gaps, as tables, a document and a figure."""
