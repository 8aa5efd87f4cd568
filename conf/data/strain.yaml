# What all data on 2 s strain samples shares.
# A G2Net directory as downloaded from Kaggle; null for simulation.
root: null
fraction: ${scaled:1.0,1.0,0.25}
# Pass over labels that have no file, for a part of the download.
skip_missing: false
# Simulated mergers: a population's name or its settings (docs/kaggle.md), an approximant of LALSimulation,
# and waveforms a split.
population: g2net
approximant: IMRPhenomXAS
signals:
  train: ${scaled:64,4096,56000}
  val: ${scaled:24,1024,7000}
  test: ${scaled:24,2048,7000}
workers: null
