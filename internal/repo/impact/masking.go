package impact

import "github.com/sluice/sluice/internal/secret"

// maskTexts hides the credentials of the URLs that a report quotes from the code, before anything stores or shows it.
func (r *Report) maskTexts() {
	masker := new(secret.Masker)
	r.GuardsError, r.Warnings = masker.Mask(r.GuardsError), secret.MaskFields(masker, r.Warnings)
	for i := range r.Stacks {
		s := &r.Stacks[i]
		s.Error, s.Warnings = masker.Mask(s.Error), secret.MaskFields(masker, s.Warnings)
	}
}
