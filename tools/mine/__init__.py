"""Find imports that cross from one package to a name that another lacks. Reads wheels, and runs none."""
