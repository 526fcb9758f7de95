"""What every target uses to write source: printers, layout, and copies of helpers."""
