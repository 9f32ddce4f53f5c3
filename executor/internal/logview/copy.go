package logview

import (
	"errors"
	"io"
	"strings"

	"github.com/sluice/sluice/internal/secret"
)

// Copy passes all of a log on, masked. It holds a bounded part of it, however long a line is.
func Copy(to io.Writer, from io.Reader, masker *secret.Masker) error {
	block, held := make([]byte, chunkBytes+margin), 0
	for {
		n, err := io.ReadFull(from, block[held:])
		ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !ended {
			return err
		}
		text := string(block[:held+n])
		cut := len(text)
		if !ended {
			if cut = strings.LastIndexByte(text, '\n') + 1; cut == 0 {
				cut = safeCut(masker, text, chunkBytes)
			}
		}
		piece := text[:cut]
		if cut == 0 && !ended {
			// It is one secret over and over, of which the rest is masked with the next block.
			piece, cut = text, chunkBytes
		}
		if _, err := io.WriteString(to, masker.Mask(piece)); err != nil || ended {
			return err
		}
		held = copy(block, text[cut:])
	}
}
