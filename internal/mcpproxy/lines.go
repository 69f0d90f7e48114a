package mcpproxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// maxMessage leaves room for the largest file in base64, or the largest payload sent twice.
const maxMessage = 72 << 20

var (
	errGarbage = errors.New("a line that is not a JSON-RPC message")
	errTooLong = fmt.Errorf("%w of at most %d MiB", errGarbage, maxMessage>>20)
)

// lines is the stdio transport. Unlike the SDK's, it outlives a line that it
// cannot read, and a write to a peer that has stopped reading can be given up.
type lines struct {
	in       io.Closer
	out      io.Writer
	incoming chan received
	writing  chan struct{} // holds a value during a write
	closed   chan struct{}
	once     sync.Once
}

type received struct {
	msg jsonrpc.Message
	err error
}

func newLines(in io.ReadCloser, out io.Writer) *lines {
	l := &lines{in: in, out: out, incoming: make(chan received), writing: make(chan struct{}, 1), closed: make(chan struct{})}
	go l.scan(bufio.NewReaderSize(in, 64<<10))
	return l
}

func (l *lines) scan(r *bufio.Reader) {
	defer close(l.incoming)
	for {
		line, err := readLine(r)
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
		switch {
		case errors.Is(err, errTooLong):
			if !l.hand(received{err: err}) {
				return
			}
			continue
		case len(line) == 0 && err != nil:
			return
		case len(line) == 0:
			continue
		}
		for data := range unbatch(line) {
			msg, err := jsonrpc.DecodeMessage(data)
			if err != nil {
				err = errGarbage // The decoder's own error may quote the line.
			}
			if !l.hand(received{msg, err}) {
				return
			}
		}
	}
}

// hand reports whether Read took what was received, before the transport closed.
func (l *lines) hand(got received) bool {
	select {
	case l.incoming <- got:
		return true
	case <-l.closed:
		return false
	}
}

// readLine reads a whole line, and keeps it only if it is within the limit.
func readLine(r *bufio.Reader) ([]byte, error) {
	var parts [][]byte
	for size := 0; ; {
		part, err := r.ReadSlice('\n')
		if size += len(part); size <= maxMessage {
			parts = append(parts, bytes.Clone(part))
		} else {
			parts = nil
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if size > maxMessage {
			return nil, errTooLong
		}
		return bytes.Join(parts, nil), err
	}
}

func (l *lines) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case got, ok := <-l.incoming:
		if !ok {
			return nil, io.EOF
		}
		return got.msg, got.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *lines) Write(ctx context.Context, msg jsonrpc.Message) error {
	data, err := jsonrpc.EncodeMessage(msg)
	if err != nil {
		return err
	}
	select {
	case l.writing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	done := make(chan error, 1)
	go func() {
		_, err := l.out.Write(append(data, '\n'))
		<-l.writing
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *lines) Close() (err error) {
	l.once.Do(func() {
		close(l.closed)
		err = l.in.Close()
	})
	return err
}

func (*lines) SessionID() string { return "" }
