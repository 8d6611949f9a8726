# Each key of an option names one Lightning callback. callbacks=[A,B] takes several options.
{}
