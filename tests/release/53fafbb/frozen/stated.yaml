columns:
  iron: {risk: 5%, min: 0, max: 30}
