package tollhouse

// actionState is what action rules know.
type actionState struct{}

func (*actionState) setUp(*Firewall) {}
