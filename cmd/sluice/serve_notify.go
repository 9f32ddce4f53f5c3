package main

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/textfile"
)

func (o *serveOptions) readNotifyURLs() error {
	for i := range o.Notify {
		entry := &o.Notify[i]
		text := entry.URL.Reveal()
		if entry.URLFile != "" {
			if text != "" {
				return fmt.Errorf("entry %d of notify: give url or url_file, not both", i+1)
			}
			raw, err := textfile.Read(entry.URLFile)
			if err != nil {
				return fmt.Errorf("entry %d of notify: %w", i+1, err)
			}
			text = string(raw)
		}
		entry.URL = secret.Value(strings.TrimSpace(text))
	}
	return nil
}
