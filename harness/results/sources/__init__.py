"""Where results come from: dgbench's folders and DomainBed's, read as one list of cells."""
