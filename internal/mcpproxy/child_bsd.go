//go:build unix && !linux

package mcpproxy

import "syscall"

func dieWithParent(*syscall.SysProcAttr) {}
