"""Problem files, solution files and exports."""
