/* A UDP socket does not show a datagram's IPv4 ID, but the ICRC covers it. */
#ifndef ROCE_EXEC_IP_ID_H
#define ROCE_EXEC_IP_ID_H

#include <roce/types.h>

/* Takes a packet whose IP header was made up, with ID 0 and DF. Returns whether its ICRC is right
 * for some ID and DF bit, which the header then has. That leaves a 15-bit check. IPv6 has
 * no ID, and gives false. */
bool roce_recover_ip_id(uint8_t *packet, size_t length);

#endif
