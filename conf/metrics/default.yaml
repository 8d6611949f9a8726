# The built-in metrics alone. Each key of an option adds a torchmetrics metric under that name.
{}
