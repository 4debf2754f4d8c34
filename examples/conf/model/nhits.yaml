_target_: examples.nhits.NHiTS
width: 128
