"""Lost clicks on problems whose click chances are known, beside those of other choosers."""
