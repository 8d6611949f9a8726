"""The model of whole records: attributes, and signals over time. See docs/series-model.md."""
