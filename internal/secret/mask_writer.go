package secret

import (
	"bytes"
	"io"
)

// Writer gives a writer that masks each line and passes it to out in one Write.
// It holds a line back until its end, however long it is and however it is
// split between writes. Close passes on the last line and leaves out open.
func (m *Masker) Writer(out io.Writer) io.WriteCloser {
	return &maskWriter{masker: m, out: out}
}

type maskWriter struct {
	masker *Masker
	out    io.Writer
	line   []byte
}

func (w *maskWriter) Write(chunk []byte) (int, error) {
	written := 0
	for piece := range bytes.Lines(chunk) {
		w.line = append(w.line, piece...)
		if bytes.HasSuffix(piece, []byte("\n")) {
			if err := w.flush(); err != nil {
				return written, err
			}
		}
		written += len(piece)
	}
	return written, nil
}

func (w *maskWriter) Close() error { return w.flush() }

func (w *maskWriter) flush() error {
	if len(w.line) == 0 {
		return nil
	}
	text, ended := bytes.CutSuffix(w.line, []byte("\n"))
	masked := w.masker.Mask(string(text))
	if ended {
		masked += "\n"
	}
	w.line = w.line[:0]
	_, err := io.WriteString(w.out, masked)
	return err
}
