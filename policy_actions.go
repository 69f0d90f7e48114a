package tollhouse

// An ActionRule says which calls of one tool may run.
type ActionRule struct{}
