"""From the files of earlier formats to today's."""
