"""What a run leaves behind: blocks, events, results, records and exports."""
