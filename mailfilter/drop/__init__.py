"""The watched folder: notice inputs, keep their order, have them taught, and file them."""
