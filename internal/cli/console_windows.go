package cli

import "golang.org/x/sys/windows"

// The classic console prints colour codes as text until it is asked to obey them.
func init() {
	var mode uint32
	if windows.GetConsoleMode(windows.Stdout, &mode) == nil {
		_ = windows.SetConsoleMode(windows.Stdout, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) // If it cannot, NO_COLOR turns them off.
	}
}
