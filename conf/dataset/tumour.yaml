# Tumour volumes under chemotherapy and radiotherapy, which larger tumours get more often.
_target_: cfbench.Tumour
name: tumour
series: 1000 # patients
length: 60 # the most days that one is followed
horizon: 5
windows: 1
confounding: 2.0 # how closely treatment follows the tumour's size; 0 is at random
