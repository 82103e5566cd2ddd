"""The computation behind the topic explorer, which `report.explorer` renders."""
