"""How a dataset's domains differ. It looks at targets, so nothing that trains or chooses may."""
