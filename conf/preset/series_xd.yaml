# An EM step costs the cube of the number of cells, and a series has hundreds.
max_components: 2
iterations: 15
