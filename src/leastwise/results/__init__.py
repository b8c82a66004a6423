"""What a fit leaves behind, as plain records, and their file formats."""
