package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"
)

const slowest = 3 * time.Minute

// slow plays clients that stall, and reports when the server hangs up on each.
func slow(o options) error {
	s, err := start(o)
	if err != nil {
		return err
	}
	const post = "POST /v1/inspect HTTP/1.1\r\nHost: localhost\r\n"
	// The boundary comes back in the answer, which then outgrows the socket's buffers.
	large := encode(object{"cls": "ingest", "payload": "a", "boundary": object{"args": fill("a", 15<<20)}})
	clients := []struct {
		name, first string
		drips       bool // sends a byte each second
		reads       bool
	}{
		{"sends nothing", "", false, true},
		{"drips its headers", post + "Slow: ", true, true},
		{"stops in its body", post + "Content-Length: 1000\r\n\r\n{", false, true},
		{"drips its body", post + "Content-Length: 1000\r\n\r\n{", true, true},
		{"never reads its answer", fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", post, len(large), large), true, false},
	}
	var wg sync.WaitGroup
	failures := make([]error, len(clients))
	for i, c := range clients {
		wg.Go(func() {
			began := time.Now()
			if failures[i] = stall(strings.TrimPrefix(s.url, "http://"), c.first, c.drips, c.reads); failures[i] == nil {
				fmt.Printf("a client that %s is dropped after %v\n", c.name, time.Since(began).Round(time.Second))
			} else {
				failures[i] = fmt.Errorf("a client that %s: %w", c.name, failures[i])
			}
		})
	}
	wg.Wait()
	return errors.Join(append(failures, s.stop())...)
}

// stall returns nil once the server has hung up.
func stall(addr, first string, drips, reads bool) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, first); err != nil {
		return err
	}
	for end := time.Now().Add(slowest); time.Now().Before(end); {
		if !reads {
			time.Sleep(time.Second)
		} else if err := conn.SetReadDeadline(time.Now().Add(time.Second)); err != nil {
			return err
		} else if _, err := io.Copy(io.Discard, conn); !errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
		if drips {
			if _, err := io.WriteString(conn, " "); err != nil {
				return nil
			}
		}
	}
	return fmt.Errorf("it was still connected after %v", slowest)
}
