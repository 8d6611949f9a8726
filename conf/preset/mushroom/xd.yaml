# @package method
# A step of EM inverts a matrix of 112 cells a side for each row and component.
max_components: 2
iterations: 10
