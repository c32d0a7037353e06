package bench

// GPUModelSuite is ModelSuite with the goals against PyTorch, from the folder that peers/seeded_models.py fills.
func GPUModelSuite(folder string) []*Workload {
	suite := ModelSuite(folder)
	for _, w := range suite {
		w.Goal = 0.7
		if batch := w.Inputs[0].Shape[0]; batch == 1 {
			w.Goal = 2
		}
	}
	return suite
}
